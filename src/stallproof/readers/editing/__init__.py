"""Works out a file's text once a fix is made, with its layout, comments and line ends kept. It writes no file."""
