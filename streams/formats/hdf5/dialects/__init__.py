"""What the files of particular programs mean: Fuel, AnnData, MATLAB and netCDF."""
