"""Runs tasks in confined Jesse workers, on this machine or on Ray, behind one interface."""
