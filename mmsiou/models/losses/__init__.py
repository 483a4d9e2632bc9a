"""Classification, box regression and embedding losses."""
