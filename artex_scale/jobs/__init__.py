"""From a stage and many scenes to finished files: their names, what is left to do, the summary."""
