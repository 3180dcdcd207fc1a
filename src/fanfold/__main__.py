from fanfold.cli import main

main()
