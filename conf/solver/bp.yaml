name: bp
