"""From an auditor's tables to lists, a design matrix and independent clusters."""
