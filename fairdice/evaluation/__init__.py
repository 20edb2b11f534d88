"""Running actors in environments or along logs, and scoring what they earn."""
