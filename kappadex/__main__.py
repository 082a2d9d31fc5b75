from kappadex.cli.main import main

main()
