from reprogrid.cli import main

main()
