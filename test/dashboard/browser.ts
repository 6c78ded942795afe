import { chromium } from 'playwright-core';
import { findProgram } from '../support/servers.js';

export const chromiumProgram = findProgram('chromium');

/** Starts the installed Chromium, with its own calls to the network turned off. */
export function launch() {
  const args = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'];
  return chromium.launch({ executablePath: chromiumProgram, args });
}
