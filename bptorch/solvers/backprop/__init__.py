"""Back-propagation: the back ends behind ``ManualSGD``."""
