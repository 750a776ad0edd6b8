"""`--objective accuracy`: of the forms that rules lead to, the one with the least error on samples."""
