"""`artex label`: a local page on which labels are drawn, and the map follows."""
