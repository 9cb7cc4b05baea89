#!/usr/bin/env python
from loaderui.cli import main

if __name__ == "__main__":
    main()
