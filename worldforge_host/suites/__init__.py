"""What a suite's author works with: the suite, its scenarios, metrics and data set manifests."""
