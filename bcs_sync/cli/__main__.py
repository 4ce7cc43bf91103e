from bcs_sync.cli.main import main

main()
