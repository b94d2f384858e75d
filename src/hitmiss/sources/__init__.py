"""Reading only: which files or table, with what columns, and the handing over of rows."""
