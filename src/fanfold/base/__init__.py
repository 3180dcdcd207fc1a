"""Values and their JSON form, limits, quantities and text: what every other part needs."""
