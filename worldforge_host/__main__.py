from worldforge_host.cli.main import main

main()
