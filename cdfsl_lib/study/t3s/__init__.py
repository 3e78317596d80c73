"""What notebooks 10 to 13 need beyond the rest: the tables, figures and claims of Yuan et al. 2022."""
