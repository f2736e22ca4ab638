from driftsieve.cli.app import main

main()
