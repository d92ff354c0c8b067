"""`artex run`: a whole job from one TOML file."""
