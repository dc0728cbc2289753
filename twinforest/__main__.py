from twinforest.cli.main import main

raise SystemExit(main())
