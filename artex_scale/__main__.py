from artex_scale.cli import main

main()
