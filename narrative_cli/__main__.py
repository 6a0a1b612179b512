from narrative_cli.main import main

main()
