"""For trying bcs-sync without touching anything: the embedded store, a CMDB stand-in and a demo cluster."""
