from askbox.cli import main

main()
