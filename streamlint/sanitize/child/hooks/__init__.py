"""Tells the model what torch and the libraries around it do."""
