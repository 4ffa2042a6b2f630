"""What the files of particular programs mean: Fuel, AnnData and MATLAB."""
