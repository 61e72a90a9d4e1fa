name: dead_zone
