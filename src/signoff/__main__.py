from signoff._cli.main import main

main()
