"""The learned painter, which `analytic` and `vine` train, with the weights that ship."""
