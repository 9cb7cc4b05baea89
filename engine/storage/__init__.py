"""Local folders, S3 and SFTP behind one face."""
