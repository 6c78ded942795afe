const required = require('postrider');

import('postrider').then((imported) => console.log(imported.Postrider === required.Postrider));
