import '../styles/base.css';
import '../styles/layout.css';
import '../styles/parts.css';
import '../styles/tables.css';
import './portal.css';
import { render } from 'preact';
import { findApiAt } from '../api.js';
import { takeTokenFromLink } from '../link-token.js';
import { Portal } from './portal.js';

findApiAt('../v1/');
takeTokenFromLink();
render(<Portal />, document.body);
