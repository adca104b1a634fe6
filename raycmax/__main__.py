"""`python -m raycmax` is the `raycmax` command."""

import sys

if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]  # the working folder, whose files would otherwise be imported in place of libraries

    from raycmax.driver.cli.app import main

    main()
