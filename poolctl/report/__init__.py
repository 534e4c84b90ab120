"""Tables, explanations and pages."""
