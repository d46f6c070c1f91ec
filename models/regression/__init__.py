"""The model behind `audit`, composed of a family, group effects and a measurement part."""
