"""`run_in: ray`: calls Python functions on a Ray cluster that the user names.

Ray allows a process one job with one shipped folder, takes over its signals, and ends it if the cluster is lost.
So the engine never imports Ray: for each folder it starts a relay, a small process that is Ray's driver.
"""
