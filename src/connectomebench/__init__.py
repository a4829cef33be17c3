"""ConnectomeBench. Other programs import from `connectomebench.public`; every other module is private."""
