"""The classification experiments of the GRED and Evidential Turing Process papers."""
