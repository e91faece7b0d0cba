"""`bridge check`: what a project will meet, found without importing torch or running its code."""
