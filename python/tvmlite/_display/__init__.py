"""Shows a compiled module to people: summaries, drawings, profiles and explanations."""
