from pyedge.cli.main import main

main()
