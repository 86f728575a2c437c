"""This library against a bare workflow and against three other libraries, interleaved on one server."""
