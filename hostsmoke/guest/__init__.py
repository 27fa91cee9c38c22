"""The test VM. hostsmoke/vm is its command line, and the vm fixture gives it to tests."""
