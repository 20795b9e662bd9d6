from jaxridge.cli import main

main()
