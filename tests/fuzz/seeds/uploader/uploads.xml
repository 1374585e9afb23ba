<Upload><Key>a&amp;b&#34;&#x41;</Key><UploadId>1</UploadId></Upload>
