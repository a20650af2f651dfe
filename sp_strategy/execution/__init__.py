"""Targets into orders, orders into a ledger, and the ledger into metrics."""
