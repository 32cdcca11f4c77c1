"""`python -m hwlwr` is the `hwlwr` command."""

from hwlwr.cli import main

raise SystemExit(main())
