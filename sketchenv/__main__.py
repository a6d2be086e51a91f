from sketchenv.cli import main

main()
