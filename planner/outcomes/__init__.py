"""Outcome models as a search reads them: frozen, and only ever asked to predict."""
