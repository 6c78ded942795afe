import 'uplot/dist/uPlot.min.css';
import './styles/base.css';
import './styles/layout.css';
import './styles/parts.css';
import './styles/tables.css';
import { render } from 'preact';
import { token } from './api.js';
import { App } from './app.js';

// A link may carry the token in its fragment, which is never sent to a server. It leaves the address at once.
const given = new URLSearchParams(location.hash.slice(1)).get('token');
if (given) {
  token.set(given);
  history.replaceState(null, '', '#/');
}

addEventListener('hashchange', () => location.hash.startsWith('#token=') && location.reload());

render(<App />, document.body);
