"""What a workspace holds: settings, results, the ledger and jobs. All SQL for the records is here."""
